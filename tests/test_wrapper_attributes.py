"""The table of the wrappers' own attributes agrees with torch."""

import pytest
import torch.distributed as dist
from torch import nn
from torch.testing._internal.distributed.fake_pg import FakeStore

from torchlint.knowledge import wrappers


@pytest.fixture
def process_group():
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        (wrappers.DATA_PARALLEL, nn.DataParallel),
        (wrappers.DISTRIBUTED, nn.parallel.DistributedDataParallel),
    ],
)
def test_every_public_attribute_is_listed(process_group, name, wrap):
    public = {found for found in dir(wrap(nn.Linear(1, 1))) if not found.startswith("_")}
    assert public <= wrappers.ATTRIBUTES[name]
