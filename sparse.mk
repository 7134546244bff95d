# torch-sparse, torch-cluster and pyg-lib need a compiler with pip; conda-forge has them prebuilt.
# Its torch is 2.7, so these tests also cover our lower bound.
SPARSE := .venv-sparse
SPARSE_PACKAGES := python=3.11 'pytorch=2.7.*=cpu*' pytorch_sparse pytorch_cluster pyg-lib numba pip

.PHONY: test-sparse bench-sparse

test-sparse: $(SPARSE)/.ready
	$(SPARSE)/bin/python -m pytest tests/sparse

bench-sparse: $(SPARSE)/.ready
	$(SPARSE)/bin/python -m benchmarks graphs

# The constraints keep pip from replacing what the compiled packages were built against.
$(SPARSE)/.ready: sparse.mk
	rm -rf $(SPARSE)
	micromamba create -y -q -p $(abspath $(SPARSE)) --override-channels -c conda-forge $(SPARSE_PACKAGES)
	$(SPARSE)/bin/python -m pip list --format=freeze | grep -E '^(torch|numpy|numba)==' > $(SPARSE)/constraints.txt
	$(SPARSE)/bin/python -m pip install -q -c $(SPARSE)/constraints.txt \
		'torch-geometric>=2.6' 'pytorch-lightning>=2.6,<2.7' filelock platformdirs pyarrow scipy xxhash pytest pytest-timeout
	touch $@
