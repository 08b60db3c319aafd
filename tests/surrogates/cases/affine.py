from tests.surrogates.cases.hydraulic import law


def cases():
    return {"cylinder": law("affine")}
