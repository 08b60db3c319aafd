from pysurr.hil.compensator import definition


def cases():
    return {"guessed": definition("adaptive", step=1e-3, delay=0.01)}
