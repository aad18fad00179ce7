import farpool

@farpool.function("shout")
def shout(text: bytes) -> bytes:
    return text.upper()

farpool.serve()
