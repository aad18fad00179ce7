import farpool

with farpool.Executor() as pool:             # in place of ProcessPoolExecutor()
    print(list(pool.map(pow, [2, 3], [10, 3])))
