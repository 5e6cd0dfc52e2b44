"""The IRMA code, TTTT-DDD-AAA-BBB, and the papers' classes derived from it (notebook 01).

The axes are technique, direction, anatomy and biological system. Each is a path in a tree,
with one character per level, and 0 means "not specified further".
"""

import re

from radseek.errors import InputError

_CODE_PATTERN = re.compile(r"[0-9a-z]{4}(-[0-9a-z]{3}){3}")

# fmt: off
# The nodes that occur in the ImageCLEFmed 2009 release, axis by axis.
_TERMS = (
    {
        "1": "x-ray", "11": "radiography", "112": "analogue", "1121": "overview",
        "1122": "tomography", "1123": "high energy", "1124": "low energy", "1127": "magnified",
        "112d": "paediatric filter",
    },
    {
        "1": "coronal", "11": "posteroanterior", "111": "inspiration", "112": "expiration",
        "115": "upright", "116": "sitting", "117": "supine", "119": "lying on the side",
        "12": "anteroposterior", "121": "inspiration", "125": "upright", "127": "supine",
        "129": "lying on the side", "12f": "axial tilt",
        "2": "sagittal", "21": "right to left", "211": "inspiration", "218": "bent forward",
        "219": "bent back", "22": "left to right", "228": "bent forward", "229": "bent back",
        "23": "mediolateral", "24": "lateromedial",
        "3": "axial", "31": "craniocaudal", "32": "caudocranial",
        "4": "other view", "41": "oblique", "42": "occipitofrontal", "43": "occipitomental",
        "46": "submentovertical", "49": "right anterior oblique", "4a": "left anterior oblique",
        "4b": "fronto-occipital",
        "5": "two views at once",
    },
    {
        "1": "whole body", "11": "torso",
        "2": "cranium", "21": "facial cranium", "212": "eye area", "213": "nose area",
        "215": "lower jaw", "216": "jaw joint", "22": "skull base", "221": "petrous bone",
        "23": "neuro cranium", "233": "occiput",
        "3": "spine", "31": "cervical spine", "311": "dens", "313": "upper cervical spine",
        "32": "thoracic spine", "321": "cervicothoracic junction", "33": "lumbar spine",
        "331": "thoracolumbar junction", "333": "lower lumbar spine", "34": "sacral spine",
        "4": "arm", "41": "hand", "411": "finger", "412": "metacarpus", "413": "carpal bones",
        "414": "left hand", "415": "right hand",
        "42": "carpal joint", "421": "left carpal joint", "422": "right carpal joint",
        "43": "forearm", "433": "left distal forearm", "434": "right distal forearm",
        "437": "left forearm", "438": "right forearm",
        "44": "elbow", "441": "left elbow", "442": "right elbow",
        "45": "upper arm", "451": "left upper arm", "452": "right upper arm",
        "453": "left proximal upper arm", "454": "right proximal upper arm",
        "46": "shoulder", "462": "left shoulder", "463": "right shoulder",
        "466": "left shoulder blade", "467": "right shoulder blade",
        "5": "chest", "51": "chest bones", "514": "right ribs", "515": "left ribs",
        "516": "left collarbone", "517": "right collarbone", "52": "lung", "54": "mediastinum",
        "6": "breast", "61": "right breast", "62": "left breast",
        "7": "abdomen", "71": "upper abdomen", "712": "upper central abdomen",
        "72": "middle abdomen", "721": "middle right abdomen", "722": "navel area",
        "73": "lower abdomen", "731": "lower right abdomen", "732": "lower central abdomen",
        "75": "right abdomen",
        "8": "pelvis", "81": "sacrum", "811": "sacroiliac joint", "82": "ilium",
        "9": "leg", "91": "foot", "911": "toe", "912": "midfoot", "913": "tarsus",
        "914": "left foot", "915": "right foot", "916": "forefoot", "917": "heel",
        "918": "left forefoot", "919": "right forefoot", "91a": "left tarsus",
        "91b": "right tarsus",
        "92": "ankle joint", "921": "left ankle joint", "922": "right ankle joint",
        "93": "lower leg", "933": "left distal lower leg", "934": "right distal lower leg",
        "935": "left proximal lower leg", "936": "right proximal lower leg",
        "94": "knee", "941": "patella", "942": "left knee", "943": "right knee",
        "95": "thigh", "951": "distal thigh", "952": "proximal thigh",
        "953": "left distal thigh", "954": "right distal thigh",
        "955": "left proximal thigh", "956": "right proximal thigh",
        "96": "hip", "961": "left hip", "962": "right hip",
    },
    {
        "3": "respiratory", "37": "trachea",
        "4": "gastrointestinal", "43": "stomach", "44": "small bowel", "442": "jejunum",
        "443": "ileum", "45": "large bowel", "452": "transverse colon",
        "5": "urinary", "51": "kidney", "512": "renal pelvis",
        "6": "reproductive", "62": "female organs", "625": "mammary gland",
        "7": "musculoskeletal",
    },
)

# For each axis, the nodes of the full code tree by their number of children. "." is the root.
_NODES_BY_BRANCHING_FACTOR = (
    {
        2: "114 132 142 15 151 514",
        3: "12 13 16 22 3 511 512 513 91 911 912 92 93 94 95 96 97 98 99 9a 9b 9c 9c1 9c2",
        4: "131 14 141 6 8", 5: "4 51 7", 6: "21 221 222 23 24 25 26 27 28 931 932 9b1 9b2",
        7: "1 11 5", 9: "2 31", 10: ".", 13: "74 9", 16: "311 312 313 314 315 316 317 318",
        19: "112", 20: "111", 26: "981 982 991 992 9a1 9a2",
    },
    {3: "1 3 31 32 4c", 5: "2", 6: ".", 13: "21 22 4", 18: "11 12"},
    {
        2: "35 61 62 81 83", 3: "22 42 44 6 84 92 96", 4: "1 2 23 52 54 71 72 73 94 a", 5: "8",
        6: "3 7", 7: "34 4 45 5 9 93 95", 8: "41 46 51", 9: "33 43", 11: ".", 12: "31 91",
        17: "32", 25: "21",
    },
    {
        2: "98 a",
        3: "49 51 6 71 72 73 74 75 76 77 78 79 7a 7b 7c 7d 7e 7f 7g 7h 7i 7j 7k 7l 7m 7n 7o 7p "
           "7q 7r 7s 7t a1",
        4: "1 2 c", 5: "41 4a 5 61", 6: "42 43 44 45 48 62 d e f g h", 7: "12 23", 8: "13 21",
        9: "8 d2 d3 d4 d5 e2 e3 e4 e5 f2 f3 f4 f5 g2 g3 g4 g5 h2 h3 h4 h5",
        11: "11 4", 12: "22 9", 15: "3", 18: ".", 30: "7",
    },
)

# The 57 classes of ImageCLEFmed 2005, in order. Wu, Sun and Wang use the first 50.
MASKS_2005 = (
    "11-1-50-0", "11-2-50-0", "11-1-41-7", "11-1-20-7", "11-2-23-7", "11-1-91-7", "11-2-33-7",
    "11-4-21-7", "11-1-33-7", "11-1-31-7", "11-2-31-7", "11-1-80-7", "11-1-94-7", "11-1-92-7",
    "11-1-46-7", "11-2-94-7", "11-1-70-4", "11-2-92-7", "11-2-41-7", "11-1-51-7", "11-2-32-7",
    "11-4-91-7", "11-1-96-7", "11-2-42-7", "11-1-42-7", "11-1-32-7", "11-1-44-7", "11-2-44-7",
    "11-4-41-7", "11-3-94-7", "11-2-43-7", "11-2-46-7", "11-2-96-7", "11-1-95-7", "11-1-43-7",
    "11-4-62-6", "11-3-62-6", "11-4-61-6", "11-3-61-6", "11-2-91-7", "11-2-93-7", "11-2-21-7",
    "11-1-93-7", "11-1-45-7", "11-4-23-7", "11-1-71-4", "11-2-95-7", "11-1-21-7", "11-4-31-7",
    "11-2-45-7", "11-1-70-5", "11-1-72-4", "11-2-22-7", "11-5-91-7", "11-1-82-7", "11-4-51-7",
    "11-1-54-3",
)

_KO_PREFIXES = (
    "213", "21", "23", "31", "32", "33", "411", "414", "415", "421", "422", "441", "442", "462",
    "463", "50", "61", "62", "7", "8", "911", "914", "915", "921", "922", "941", "942", "943",
    "961", "962",
)
# fmt: on

WU_MASKS = MASKS_2005[:50]
# The chest is "50", not "5": the ribs and the mediastinum are not in Ko's class.
KO_CLASSES = {prefix: _TERMS[2][prefix.rstrip("0")] for prefix in _KO_PREFIXES}

_BRANCHING_FACTORS = {
    (axis, node.strip(".")): branching_factor
    for axis, nodes_by_factor in enumerate(_NODES_BY_BRANCHING_FACTOR)
    for branching_factor, nodes in nodes_by_factor.items()
    for node in nodes.split()
}
_ANATOMY_OFFSET = len("TTTT-DDD-")


def validate_code(code: str) -> str:
    """Return a well-formed IRMA code in lower case, or raise InputError.

    Parameters
    ----------
    code : str
        Surrounding whitespace is ignored.

    Returns
    -------
    str
    """
    normalised = code.strip().lower()
    if not _CODE_PATTERN.fullmatch(normalised):
        raise InputError(
            f"{code!r} is not an IRMA code; expected TTTT-DDD-AAA-BBB, such as 1121-120-942-700"
        )
    return normalised


def get_term(axis: int, prefix: str) -> str | None:
    """Return the name of a node of the code tree.

    Parameters
    ----------
    axis : int
        0 to 3, for technique, direction, anatomy and biological system.
    prefix : str
        The node's path, such as "94" for the knee on axis 2.

    Returns
    -------
    str or None
        None if the node is unspecified, or does not occur in the ImageCLEFmed 2009 release.
    """
    return _TERMS[axis].get(prefix)


def get_branching_factor(axis: int, prefix: str) -> int:
    """Return a node's number of children in the full code tree.

    Parameters
    ----------
    axis, prefix
        As in `get_term`. The prefix "" is the root.

    Returns
    -------
    int
        1 for a leaf.
    """
    return _BRANCHING_FACTORS.get((axis, prefix), 1)


def get_ko_class(code: str) -> str | None:
    """Return a code's class in Ko's Table 1: the first whose anatomy prefix matches.

    Parameters
    ----------
    code : str

    Returns
    -------
    str or None
        The class's name, or None if the code is in none of the 30 classes.
    """
    anatomy = code[_ANATOMY_OFFSET:]
    return next((name for prefix, name in KO_CLASSES.items() if anatomy.startswith(prefix)), None)


def mask_code(code: str) -> str:
    """Truncate each axis of a code to the detail of the ImageCLEFmed 2005 classes.

    Parameters
    ----------
    code : str

    Returns
    -------
    str
        A mask of the form TT-D-AA-B.
    """
    return f"{code[:2]}-{code[5:6]}-{code[9:11]}-{code[13:14]}"


def get_wu_class(code: str) -> str | None:
    """Return a code's class in Wu's experiments.

    Parameters
    ----------
    code : str

    Returns
    -------
    str or None
        `mask_code(code)`, or None if that is not one of the paper's 50 classes.
    """
    return mask_code(code) if mask_code(code) in WU_MASKS else None


def describe_mask(mask: str) -> str:
    """Return the anatomy and direction of one of Wu's classes, such as "knee, sagittal".

    Parameters
    ----------
    mask : str
        A label that is not in `WU_MASKS` is returned unchanged.

    Returns
    -------
    str
    """
    if mask not in WU_MASKS:
        return mask
    _, direction, anatomy, _ = mask.split("-")
    return f"{get_term(2, anatomy.rstrip('0'))}, {get_term(1, direction)}"
