from aqfnet_d2.cli import main

if __name__ == "__main__":
    main()
