"""All that knows of Dask frames. `interface.lazy.partitions` imports it once one is passed.

`read_sample` gives a `Sample` that makes a pass over the partitions wherever one in memory would read
its arrays. The models import nothing from here.
"""

from tenfold.partitions.first_pass import read_sample
from tenfold.partitions.predicting import predict_lazily

__all__ = ["predict_lazily", "read_sample"]
