"""Pascal VOC: one XML file an image. Coordinates are taken as written, as labelImg and CVAT mean them."""

from pathlib import Path
from xml.etree.ElementTree import Element

from aqfnet_d2.datasets.readers.labels import ImageLabels, Label, SplitLabels, group_by_split, read_lines
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.readers.xml_files import documents


def read(tree: Tree) -> dict[str, SplitLabels]:
    lists = [
        file for file in tree.labels(".txt") if file.parent.name == "Main" and file.stem in ("train", "val", "test")
    ]
    listed = {line.strip(): file.stem for file in lists for line in read_lines(file)}
    found = [
        (listed.get(file.stem) or tree.split_of(file.parent), _read_image(file, root, tree))
        for file, root in documents(tree, "annotation")
    ]
    if found and tree.path.is_dir():
        labelled = {labels.image for _, labels in found}
        folders = {image.parent for image in labelled if image}
        for image in tree.images:
            if image.parent in folders and image not in labelled:
                tree.report("no label file", f"{image}: no readable label file; left out")
    return group_by_split(found)


def _read_image(file: Path, root: Element, tree: Tree) -> ImageLabels:
    # People rename both files and leave the name inside as it was.
    name = root.findtext("filename", "").strip() or file.stem
    image = ImageLabels(tree.find_image(file.stem, file) or tree.find_image(name, file), file, name=name)
    try:
        image.size = float(root.findtext("size/width") or 0), float(root.findtext("size/height") or 0)
    except ValueError:
        tree.report("unreadable size", f"{file}: <size> is not numbers; the image's own is used")
    for number, item in enumerate(root.findall("object"), 1):
        try:
            x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{tag}", "")) for tag in ("xmin", "ymin", "xmax", "ymax"))
            if not (class_name := item.findtext("name", "").strip()):
                raise ValueError
            image.labels.append(Label((x1, y1, x2, y2), class_name, f"object {number}"))
        except ValueError:
            tree.report("unreadable annotation", f"{file}: object {number} needs a <name> and a <bndbox> of numbers")
    return image
