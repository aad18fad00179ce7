"""Real libraries that take an executor, and IPython as the program."""
import subprocess
import sys

import pytest

from harness import SANITIZED, TIMEOUT

pytestmark = pytest.mark.skipif(SANITIZED, reason="slow, and uses no further native code of ours")


def test_dask_scipy_scikit_learn_and_pandas_equal_their_serial_results(make_script):
    make_script("""
    import dask.array, dask.bag, dask.dataframe, farpool, numpy, pandas
    from scipy import optimize
    from sklearn import base, datasets, linear_model, model_selection, pipeline

    pandas.set_option("display.precision", 2)
    FRAME = pandas.DataFrame({"key": list("abc") * 20, "value": numpy.arange(60) / 7})
    SAMPLES, LABELS = datasets.load_iris(return_X_y=True)
    CENTER = numpy.array([1.0, -2.0])

    class Scale(base.BaseEstimator, base.TransformerMixin):
        def __init__(self, factor=1): self.factor = factor
        def fit(self, samples, labels=None): return self
        def transform(self, samples): return samples * self.factor

    def score(factor):
        model = pipeline.make_pipeline(Scale(factor), linear_model.RidgeClassifier())
        return model_selection.cross_val_score(model, SAMPLES, LABELS, cv=3).tolist()

    def get_distance(point): return float(((point - CENTER) ** 2).sum())
    def describe(key): return repr(FRAME[FRAME.key == key].describe())
    def minimize(workers):
        return optimize.differential_evolution(get_distance, [(-5, 5)] * 2, seed=1, maxiter=5,
                                               updating="deferred", workers=workers).x.tolist()

    with farpool.Executor() as executor:
        words = dask.bag.from_sequence([f"key{n % 20}" for n in range(200)], npartitions=8)
        groups = words.groupby(str, shuffle="tasks").compute(scheduler=executor)
        assert sorted(len(members) for _, members in groups) == [10] * 20
        total = dask.array.arange(1000, chunks=100).sum().compute(scheduler=executor)
        assert total == 499500
        sums = dask.dataframe.from_pandas(FRAME, 4).groupby("key").value.sum()
        assert numpy.allclose(sums.compute(scheduler=executor), FRAME.groupby("key").value.sum())
        assert minimize(executor.map) == minimize(map)
        assert list(executor.map(score, [1, 0.01])) == [score(1), score(0.01)]
        assert executor.submit(Scale(2).fit, SAMPLES).result().get_params() == {"factor": 2}
        assert list(executor.map(describe, "abc")) == list(map(describe, "abc"))
    """).run()


def test_ipython_cells_see_redefinitions(make_script):
    program = make_script("""
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    for cell in [
        "import ctypes, farpool, xml.etree.ElementTree; executor = farpool.Executor()",
        "def scale(n): return n * factor",
        "def work(n): return scale(n)",
        "factor = 2; print(list(executor.map(work, range(3))))",
        "factor = 3; print(list(executor.map(work, range(3))))",
        "def scale(n): return -n",
        "print(list(executor.map(work, range(3))))",
        "class Pair(ctypes.Structure): _fields_ = [('a', ctypes.c_int8)]",
        "class Pair(ctypes.Structure): _fields_ = [('a', ctypes.c_int16)]",
        "def inspect(): return ctypes.sizeof(Pair), xml.etree.ElementTree.XML('<a/>').tag",
        "print(executor.submit(inspect).result())",
    ]:
        shell.run_cell(cell, store_history=True).raise_error()
    """)
    finished = subprocess.run([sys.executable, "-c", program.path.read_text()], timeout=TIMEOUT,
                              env=program.env | {"IPYTHONDIR": str(program.path.parent)},
                              capture_output=True, text=True)
    assert finished.stdout == "[0, 2, 4]\n[0, 3, 6]\n[0, -1, -2]\n(2, 'a')\n", finished.stderr
