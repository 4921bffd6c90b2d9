import gc


def pytest_collection_finish():
    gc.freeze()  # so that no test pays for walking PyTorch's and SymPy's objects
