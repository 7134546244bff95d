"""Protein tasks whose benchmark can be downloaded."""

from dataclasses import dataclass
from pathlib import Path

from evenfeed.datamodules.proteins.datamodule import ProteinDataModule
from evenfeed.datamodules.storage.cache import cache_root
from evenfeed.datamodules.storage.downloads import fetch_folder
from evenfeed.datamodules.storage.paths import PathLike

# As TorchDrug lists them. None is known for pfam and proteinnet.
_CHECKSUMS = {
    "fluorescence": "md5:d63d1d51ec8c20ff0d981e4cbd67457a",
    "remote_homology": "md5:1d687bdeb9e3866f77504d6079eed00a",
    "secondary_structure": "md5:2f61e8e09c215c032ef5bc8b910c8e97",
    "stability": "md5:aa1e06eb5a59e0ecdae581e9ea029675",
}


@dataclass(kw_only=True, eq=False, repr=False)
class PublishedDataModule(ProteinDataModule):
    """The archive is named after the first folder of the dataset's ``path``."""

    #: Fetch the benchmark into ``root`` or, without one, into the cache folder.
    download: bool = False
    #: The address of the folder that holds the archives.
    download_url: str = "https://s3.amazonaws.com/songlabdata/proteindata/data_pytorch"
    #: "md5:..." or "sha256:...", for a mirror that packed the archive anew.
    download_checksum: str | None = None

    @property
    def uses_sample(self) -> bool:
        return super().uses_sample and not self.download

    def _root(self) -> PathLike | None:
        if not self.download:
            return self.root
        root = Path(self.root).expanduser() if self.root else cache_root(self.cache_dir) / "tape"
        name = self.dataset.path.partition("/")[0]
        checksum = self.download_checksum or _CHECKSUMS.get(name)
        fetch_folder(name, address=self.download_url, checksum=checksum, root=root)
        return root
