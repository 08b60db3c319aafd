from pysurr.hil.compensator import definition


def cases():
    return {"cubic": definition("polynomial", step=1e-3, delay=0.003)}
