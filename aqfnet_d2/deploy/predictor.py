

class Predictor:
    pass
