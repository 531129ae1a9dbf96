"""What the XML formats share."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from aqfnet_d2.datasets.readers.labels import opening_of
from aqfnet_d2.datasets.readers.tree import Tree


def documents(tree: Tree, root_tag: str) -> Iterator[tuple[Path, ElementTree.Element]]:
    """The XML files whose root is `root_tag`. Others are passed over unparsed."""
    start = re.compile(rb"<%s[>\s]" % root_tag.encode())
    for file in tree.label_files(".xml"):
        if not tree.is_settled(file) and start.search(opening_of(file, 4096)):
            try:
                root = ElementTree.fromstring(file.read_bytes())
            except (ElementTree.ParseError, ValueError, LookupError) as error:
                tree.report("unreadable label file", f"{file}: not valid XML: {error}")
                tree.leave(file, "a label file that cannot be read")
                continue
            if root.tag == root_tag:
                yield file, root
