import farpool

with farpool.Client() as client:
    assert client.call("sum", "100") == b"5050"
    handle = client.submit(["tr", "a-z", "A-Z"], "hello", retries=2).handle

with farpool.Client() as client:  # later, from anywhere
    assert client.attach(handle).result() == b"HELLO"
