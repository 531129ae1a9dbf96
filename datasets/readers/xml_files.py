"""What the XML formats share."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from aqfnet_d2.datasets.readers.tree import Tree


def documents(tree: Tree, root_tag: str) -> Iterator[tuple[Path, ElementTree.Element]]:
    """The XML files whose root is `root_tag`. Others are passed over unparsed."""
    for file in tree.labels(".xml"):
        content = file.read_bytes()
        opening = content[:4096].replace(b"\0", b"")
        if any(f"<{root_tag}{end}".encode() in opening for end in "> \n\r"):
            try:
                root = ElementTree.fromstring(content)
            except (ElementTree.ParseError, ValueError, LookupError) as error:
                tree.report("unreadable label file", f"{file}: not valid XML: {error}")
                continue
            if root.tag == root_tag:
                yield file, root
