"""Read the DICOM header fields that identify the patient and describe the examination."""

from contextlib import suppress

from pydicom import Dataset

from radseek.collection.reading.decoded_image import Header
from radseek.collection.reading.identifiers import list_identifiers

# The fields that are read, in order, in place of an empty one. For example, Laterality is required
# only if ImageLaterality and FrameLaterality are absent (PS3.3 C.7.3.1).
_EQUIVALENT_FIELDS = {
    "BodyPartExamined": ("AnatomicRegionSequence",),
    "ViewPosition": ("ViewCodeSequence",),
    "Laterality": ("ImageLaterality", "FrameLaterality"),
    "ImageLaterality": ("FrameLaterality", "Laterality"),
}
# View codes' meanings (PS3.16 CID 4010 and 4014), with the terms that ViewPosition has for them.
_VIEW_POSITIONS = {
    "antero-posterior": "AP",
    "postero-anterior": "PA",
    "left lateral": "LL",
    "right lateral": "RL",
    "cranio-caudal": "CC",
    "medio-lateral oblique": "MLO",
}
_PATIENT_NUMBER_FIELDS = "PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate"


def get_functional_group(dataset: Dataset, sequence_keyword: str) -> Dataset:
    """Return an enhanced image's functional group macro of this keyword, or else `dataset`."""
    for groups_keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        with suppress(KeyError, IndexError):
            return dataset[groups_keyword][0][sequence_keyword][0]
    return dataset


def get_text(dataset: Dataset, keyword: str) -> str:
    """Return a field, or a code sequence's meaning, as one line; "" if absent or malformed."""
    with suppress(Exception):
        value = dataset.get(keyword)
        if value is None:
            value = get_functional_group(dataset, "FrameAnatomySequence").get(keyword)
        if keyword.endswith("Sequence") and value:
            value = value[0].CodeMeaning
        return " ".join(str(value or "").replace("\0", " ").split())
    return ""


def get_label(dataset: Dataset, keyword: str) -> str:
    """Return the text of the field `keyword`, or of an equivalent field if that one is empty."""
    keywords = keyword, *_EQUIVALENT_FIELDS.get(keyword, ())
    text = next(filter(None, (get_text(dataset, name) for name in keywords)), "")
    return _VIEW_POSITIONS.get(text.casefold(), text) if keyword == "ViewPosition" else text


def parse_header(dataset: Dataset) -> Header:
    """Return the body part, the view and the patient's identifiers."""
    patient, study = get_text(dataset, "PatientID"), get_text(dataset, "StudyInstanceUID")
    numbers = [get_text(dataset, keyword) for keyword in _PATIENT_NUMBER_FIELDS]
    return Header(
        body_part=get_label(dataset, "BodyPartExamined"),
        view=get_label(dataset, "ViewPosition"),
        patient=patient if patient.strip("0Xx") else "",  # anonymisers write "0" or "XXXX"
        issuer=get_text(dataset, "IssuerOfPatientID"),
        study=study,
        identifiers=list_identifiers(get_text(dataset, "PatientName"), numbers, [study]),
    )
