# Needs only python3 and make. Everything is installed into .conda/.
BIN := .conda/bin
DEMO := output/demo

.PHONY: install demo test lint benchmark gpu-check

install: .conda/.project

.conda/.packages: environment.yml tools/create_env.py
	python3 -m venv --clear .conda/.bootstrap
	.conda/.bootstrap/bin/pip install --quiet py-rattler pyyaml
	.conda/.bootstrap/bin/python tools/create_env.py environment.yml .conda
	$(BIN)/python -m compileall -qq -j0 .conda/lib/python3.??/site-packages || true # Or each start compiles timm and SymPy.
	touch $@

.conda/.project: .conda/.packages setup.cfg pyproject.toml
	$(BIN)/python -m pip install --quiet --editable ".[export,openvino,dev]"
	touch $@

demo: install
	$(BIN)/python -m aqfnet_d2.synthetic $(DEMO)
	$(BIN)/python train_net.py --config-file configs/demo.py --resume
	$(BIN)/aqfnet predict --weights $(DEMO)/run/model_best.pth $(DEMO)/synthetic_scenes/val --out $(DEMO)/detections
	$(BIN)/aqfnet survey --weights $(DEMO)/run/model_best.pth $(DEMO)/synthetic_flight --out $(DEMO)/survey

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy aqfnet_d2 benchmarks tools train_net.py
	cd aqfnet_d2/surveying/report && npx --yes @biomejs/biome@2.6.13 ci --error-on-warnings # Needs Node.js 26.

benchmark: install
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check
