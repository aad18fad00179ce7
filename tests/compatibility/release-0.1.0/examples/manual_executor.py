import farpool

def square(n):
    return n * n

with farpool.Executor() as executor:
    assert executor.submit(square, 7).result() == 49
    assert sum(executor.map(square, range(100))) == 328350
