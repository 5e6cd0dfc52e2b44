"""`Archive`: the public interface, which the command and the bench both use."""

import logging
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radseek import catalogue
from radseek.collection.collection import Collection
from radseek.collection.custom_features import PrecomputedFeatures
from radseek.errors import InputError
from radseek.fusion.model import Fusion
from radseek.fusion.representation import Representation, select_representation
from radseek.methods.contracts import Annotator, Ranker
from radseek.search.annotation import build_annotation_table
from radseek.search.archive_source import Where, match_where, open_source
from radseek.search.fusion_index import FusionIndex
from radseek.search.index import Index
from radseek.search.keyword_search import KeywordIndex
from radseek.search.outputs import Inputs
from radseek.search.paper_index import PaperIndex
from radseek.search.query_images import Images, open_queries
from radseek.search.ranking import rank_examples, rank_keyword
from radseek.search.refinement import compute_refined_scores
from radseek.search.result_table import build_search_results
from radseek.search.results import Results, build_annotation_results
from radseek.search.stages import build_stages
from radseek.support.outputs import expand_path
from radseek.support.settings import Settings
lazy from radseek.bench.bench import Bench
lazy from radseek.curation.audit import find_label_issues
lazy from radseek.curation.duplicates import build_duplicate_table
lazy from radseek.curation.suggestions import build_suggestion_table
lazy from radseek.search.cross_validation import cross_validate_archive
lazy from radseek.search.saved_model import save_model

Names = str | Iterable[str]

MAX_JUDGEMENTS = 2000
_REPRESENTATION_SETTINGS = ("colour", "rotation_invariant")

_log = logging.getLogger("radseek")


class Archive:
    """A collection of images with one method, which is fitted on first use and then cached.

    Parameters
    ----------
    source : str, Path or Collection
        A directory, a zip file, a named source such as "phantoms", or an open collection.
    method : str or transformer, default="fusion"
        A name in `catalogue.METHODS`. A transformer means "fusion" with that `descriptor`.
    labels : str or Path, optional
        A label table that is kept outside the directory.
    label_from : str, optional
        A DICOM field to take labels from, such as "BodyPartExamined".
    image_column, patient_column : str, optional
        The columns of the label table that name each image and its patient.
    label_column : str or sequence of str, optional
        The column of the labels. Each of several is predicted, searched and audited on its own,
        and the first is the one that ranks a search by example.
    allow_missing_images : bool, default=False
        Whether to ignore rows of the table whose image is not in the directory.
    where : mapping of str to str or sequence of str, optional
        Use only the images whose value in each of these columns is one of those given.
    descriptor : transformer, optional
        Replaces the method's descriptor. It maps a list of grey images to a matrix of shape
        (image_count, feature_count).
    vectors : DataFrame of shape (image_count, feature_count), optional
        Replaces the descriptor with precomputed features, indexed by image name.
    model : estimator, optional
        Replaces the method's model with a `Ranker` or a scikit-learn classifier. In "wu" a
        classifier replaces label propagation. Any other method then searches by keyword only.
    **settings
        Parameters of the method's stages, such as `sigma_d=0.5`. For "wu" and "bow" they include
        `divergence`, a function `(queries, gallery)` of two matrices of normalised histograms,
        which returns an array of shape (query_count, gallery_size).

    Attributes
    ----------
    collection : Collection
        The images that were read, with their labels.
    """

    def __init__(
        self,
        source: str | Path | Collection,
        method: Any = "fusion",
        *,
        labels: str | Path | None = None,
        label_from: str | None = None,
        image_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
        patient_column: str | None = None,
        allow_missing_images: bool = False,
        where: Where | None = None,
        descriptor: Any = None,
        vectors: pd.DataFrame | None = None,
        model: Any = None,
        **settings: Any,
    ) -> None:
        is_named = isinstance(method, str)
        if (not is_named) + (descriptor is not None) + (vectors is not None) > 1:
            raise InputError("Give only one of descriptor, vectors and a transformer as method.")
        method_name, descriptor = (method, descriptor) if is_named else ("fusion", method)
        if vectors is None:  # report a bad method before the images are read
            self._stages = build_stages(method_name, descriptor, model, settings)
        self.collection, self._archive_id = open_source(
            source,
            where,
            labels=labels,
            label_from=label_from,
            image_column=image_column,
            label_column=label_column,
            patient_column=patient_column,
            allow_missing_images=allow_missing_images,
        )
        if vectors is not None:
            descriptor = PrecomputedFeatures(vectors, self.collection)
            self._stages = build_stages(method_name, descriptor, model, settings)
        self.method = _format_method_name(method_name, descriptor, model)
        self.settings = settings
        self._has_custom_descriptor = descriptor is not None
        for name in _REPRESENTATION_SETTINGS:
            if self._has_custom_descriptor and settings.get(name):
                raise InputError(f"{name}=True needs the method's own descriptor, got another.")
        self.labels_file = expand_path(labels).absolute() if labels else None

    def __repr__(self) -> str:
        images = f"{len(self.collection):,} images"
        return f"<Archive of {self.collection.name}: {images}, {self.method}>"

    # Searching and annotating

    def search(
        self,
        like: Images | None = None,
        *,
        keyword: Names | None = None,
        top: int = 10,
        box: Sequence[float] | None = None,
        where: Where | None = None,
        exclude_same_patient: bool = False,
    ) -> Results:
        """Find the images that are most similar to each example, or that best match a keyword.

        Parameters
        ----------
        like : str, Path, iterable of those, or Collection, optional
            The example images, or directories of them.
        keyword : str or iterable of str, optional
            Labels, tags or terms of the IRMA code, all of which a result must have. With `like`,
            the images that have them are ranked by their similarity to the example.
        top : int, default=10
            The most results for each query.
        box : sequence of 4 floats, optional
            The left, top, right and bottom of a region to search for, in one example's pixels.
        where : mapping of str to str or sequence of str, optional
            List only the images whose value in each of these columns is one of those given.
        exclude_same_patient : bool, default=False
            Whether to leave out the images of each example's patient. An example must then be
            an image of the archive, or a DICOM file with a patient id.

        Returns
        -------
        Results
            A row for each result, with `query`, `rank`, `image`, `label`, `score` and warnings,
            followed by the other columns of the label table.
        """
        _validate_top(top)
        candidates = match_where(self.collection, where) if where else None
        if like is None:
            if keyword is None:
                raise InputError("search needs an example image or a keyword, got neither.")
            if box is not None or exclude_same_patient:
                option = "exclude_same_patient" if box is None else "box"
                raise InputError(f"{option} needs an example image, got only a keyword.")
            self._require_support(self.can_search_by_keyword, "search by keyword")
            ranking = rank_keyword(self.keyword_index, self._resolve_keyword(keyword), candidates)
            return build_search_results(
                self.keyword_index, [ranking], top, note=self._note, inputs=self.inputs
            )

        self._require_support(self.can_search_by_example, "search by example")
        examples, paths = open_queries(like)
        query = "" if keyword is None else self._resolve_keyword(keyword)
        if query:
            has_keyword = self.keyword_index.match_images(query)
            candidates = has_keyword if candidates is None else candidates & has_keyword
            if not candidates.any():
                raise InputError(f"No image{' that matches where' if where else ''} has {query!r}.")
        rankings = rank_examples(self.index, examples, box, query, candidates, exclude_same_patient)
        inputs = self.inputs._replace(queries=paths)
        return build_search_results(
            self.keyword_index,
            rankings,
            top,
            note=self._note,
            inputs=inputs,
            skipped=examples.skipped,
        )

    def refine(self, results: Results, relevant: Names = (), irrelevant: Names = ()) -> Results:
        """Apply a round of relevance feedback to the results of a single query.

        Parameters
        ----------
        results : Results
            The result of `search` or `refine`. It is not changed, so keep it to undo the round.
        relevant, irrelevant : str or iterable of str
            Image names. They are added to the judgements behind `results`.

        Returns
        -------
        Results
            The new ranking, with the same length limit and filters.
        """
        ranking = getattr(results, "ranking", None)
        if ranking is None or results.index_key != self.index.key:
            raise InputError("results must be the results of a single query on this archive.")
        relevant_rows, irrelevant_rows = self._find_rows(relevant), self._find_rows(irrelevant)
        if conflicts := set(relevant_rows) & set(irrelevant_rows):
            name = self.collection.table["image"][min(conflicts)]
            raise InputError(f"{name} is in both relevant and irrelevant: choose one.")
        judgements = ranking.judgements | dict.fromkeys(relevant_rows, True)
        judgements |= dict.fromkeys(irrelevant_rows, False)
        if not 0 < len(judgements) <= MAX_JUDGEMENTS:
            raise InputError(
                f"Mark from 1 to {MAX_JUDGEMENTS:,} images as relevant or irrelevant, "
                f"got {len(judgements):,}."
            )
        ranking = replace(ranking, judgements=judgements)
        scores = compute_refined_scores(self.index, self.keyword_index, ranking)
        rankings = [replace(ranking, scores=scores)]
        return build_search_results(
            self.keyword_index, rankings, results.top, note=self._note, inputs=results.inputs
        )

    def annotate(self, images: Images, adapt: bool = False) -> Results:
        """Predict the label, IRMA code and keywords of each image.

        Parameters
        ----------
        images : str, Path, iterable of those, or Collection
            The images, or directories of them.
        adapt : bool, default=False
            Whether to adapt the model to these images first. Each prediction then depends on the
            other images.

        Returns
        -------
        Results
            A row for each image, with `label`, `probability`, `irma_code`, `keywords` and
            warnings. With several label columns, there is a column of each name instead of `label`.
        """
        self._require_classifier("annotate")
        query_images, paths = open_queries(images)
        tables = {}
        for name, index in self.indexes.items():
            queries = index.prepare_queries(query_images)
            prediction = index.predict_adapted(queries) if adapt else index.predict(queries)
            tables[name] = build_annotation_table(index.output_columns, queries, prediction)
        inputs = self.inputs._replace(queries=paths)
        return build_annotation_results(query_images, tables, self._note, inputs)

    def evaluate(self, group_by: str | None = None) -> pd.DataFrame:
        """Cross-validate the method on all the labelled images, keeping each patient in one fold.

        Parameters
        ----------
        group_by : str, optional
            A column of the label table, such as "hospital". Each of its values is held out in turn.

        Returns
        -------
        DataFrame
            Columns `group`, `measure`, `value`, and the 95% interval `low` to `high`.
        """
        return cross_validate_archive(self, group_by)

    def save_model(self, path: str | Path) -> None:
        """Save the fitted model, for `radseek.load_model` to annotate images without the archive.

        Parameters
        ----------
        path : str or Path
            The output file.
        """
        self._require_classifier("save a model")
        self.inputs.check_output(expand_path(path))
        save_model(self.indexes, expand_path(path))

    # Curating

    def suggest(self, top: int = 10) -> pd.DataFrame:
        """Select the images to label next, by active learning.

        Parameters
        ----------
        top : int
            The most images to return.

        Returns
        -------
        DataFrame
            Columns `image`, `suggested`, `probability` and `reason`, the most useful image first.
        """
        _validate_top(top)
        return build_suggestion_table(self.index, top)

    def doubtful_labels(self) -> pd.DataFrame:
        """Find the labels that disagree with the held-out prediction.

        Returns
        -------
        DataFrame
            Columns `image`, `label`, `suggested` and `probability`, the most probable error first.
            With several label columns, each has its own rows, named in `label_column`.
        """
        self._require_classifier("check labels")
        if len(self.indexes) == 1:
            return find_label_issues(self.index)
        tables = [
            find_label_issues(index).assign(label_column=name)
            for name, index in self.indexes.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def copies(self) -> pd.DataFrame:
        """Find duplicates, including those that were cropped or saved again.

        Returns
        -------
        DataFrame
            Columns `image`, `copy_of` and `score`, with a row for each pair.
        """
        return build_duplicate_table(self.collection)

    def bench(self) -> Bench:
        """Create the labelling and search interface.

        Returns
        -------
        Bench
            A widget to display in JupyterLab.
        """
        return Bench(self)

    # Contents

    @property
    def keywords(self) -> list[str]:
        """Every keyword that at least one image has, in alphabetical order."""
        return list(self.keyword_index.spellings.values())

    def vectors(self) -> pd.DataFrame:
        """Return the feature vectors, in the form that `Archive(source, vectors=...)` takes.

        Returns
        -------
        DataFrame of shape (image_count, feature_count)
            Indexed by image name.
        """
        return pd.DataFrame(self.index.gallery_vectors, pd.Index(self.collection.table["image"]))

    @property
    def can_search_by_example(self) -> bool:
        """Whether the method searches by example."""
        return isinstance(self._stages[1], Ranker)

    @property
    def can_search_by_keyword(self) -> bool:
        """Whether the method annotates and searches by keyword."""
        return isinstance(self._stages[1], Annotator)

    @staticmethod
    def list_methods(by_keyword: bool) -> dict[str, str]:
        """Return the summary of each method that searches by keyword, or else by example."""
        protocol = Annotator if by_keyword else Ranker
        return {
            name: method.summary
            for name, method in catalogue.METHODS.items()
            if issubclass(method.model_class, protocol)
        }

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The names of the label columns. Labels that come from no table are named "label"."""
        return self.collection.label_columns

    @cached_property
    def representation(self) -> Representation | None:
        """Whether colour, rotation and position are used, as cross-validation chose.

        It is None for the papers' methods, and for a custom descriptor.
        """
        if self._has_custom_descriptor or not isinstance(model := self._stages[1], Fusion):
            return None
        fixed = {name: getattr(model, name) for name in _REPRESENTATION_SETTINGS}
        fixed["uses_position"] = self.settings.get("position")
        representation = select_representation(list(self._select_galleries().values()))._replace(
            **{name: bool(value) for name, value in fixed.items() if value is not None}
        )
        if representation != Representation():
            _log.warning("%s %s.", self.method, representation)
        return representation

    @cached_property
    def index(self) -> Index:
        """The method, fitted on the first label column."""
        return self._open_index(self.collection)

    @cached_property
    def indexes(self) -> dict[str, Index]:
        """The method, fitted on each label column."""
        other_galleries = list(self._select_galleries().values())[1:]
        indexes = [self.index, *map(self._open_index, other_galleries)]
        return dict(zip(self.label_columns, indexes, strict=True))

    @cached_property
    def keyword_index(self) -> KeywordIndex:
        """The keywords of every image."""
        return KeywordIndex.from_indexes(self.indexes)

    @property
    def inputs(self) -> Inputs:
        """The files that no output may replace."""
        return Inputs(self.collection, self.labels_file)

    # Derived archives

    def using(self, method: Any, **settings: Any) -> Archive:
        """Return an archive of the same images with another method.

        Parameters
        ----------
        method : str or transformer
            As in the constructor.
        **settings
            The new method's settings and stages. Those of this archive are not inherited.

        Returns
        -------
        Archive
        """
        archive = Archive(self.collection, method, **settings)
        archive._archive_id, archive.labels_file = self._archive_id, self.labels_file
        return archive

    def updated(self, collection: Collection) -> Archive:
        """Return an archive of the same images with other labels, much faster than a new fit.

        Parameters
        ----------
        collection : Collection
            The same images in the same order, such as `archive.collection.relabel(labels)`.

        Returns
        -------
        Archive
        """
        if not collection.table["digest"].equals(self.collection.table["digest"]):
            raise InputError(
                f"collection must have the same images as the archive ({len(self.collection):,}), "
                f"got {len(collection):,} that differ: open a new Archive instead."
            )
        archive = self._copy_unfitted(collection)
        archive.index = self.index.with_labels(collection)
        archive.representation = self.representation
        return archive

    def rebuilt(self) -> Archive:
        """Fit the method from scratch, with the result that an empty cache would give.

        Returns
        -------
        Archive
        """
        archive = self._copy_unfitted(self.collection)
        archive.indexes = {
            name: self._open_index(gallery, rebuild=True)
            for name, gallery in self._select_galleries().items()
        }
        archive.index = archive.indexes[self.label_columns[0]]
        return archive

    def select_label_column(self, name: str) -> Archive:
        """Return an archive of the same images that has only one of the `label_columns`."""
        if self.label_columns == (name,):
            return self
        return self._copy_unfitted(self.collection.select_label_column(name))

    def with_collection(self, collection: Collection) -> Archive:
        """Return an archive with the same method and settings, to be fitted on `collection` alone.

        It shares no fitted state with this archive, and replaces none of its cache entries.
        """
        archive = self._copy_unfitted(collection)
        archive._archive_id = None
        return archive

    def _copy_unfitted(self, collection: Collection) -> Archive:
        """Return a shallow copy that has `collection`, and none of the cached properties."""
        archive = copy(self)
        archive.collection = collection
        for name in ("representation", "index", "indexes", "keyword_index", "_row_by_name"):
            vars(archive).pop(name, None)
        return archive

    def _select_galleries(self) -> dict[str, Collection]:
        """Return the collection as each label column labels it."""
        first_name, *other_names = self.label_columns
        other_galleries = {name: self.collection.select_label_column(name) for name in other_names}
        return {first_name: self.collection} | other_galleries

    def _open_index(self, gallery: Collection, rebuild: bool = False) -> Index:
        if not len(gallery):
            raise InputError(f"{gallery.name} has no readable images: choose another directory.")
        (descriptors, model), archive_id = self._stages, self._archive_id
        label_column = gallery.label_columns[0]
        if self.representation is not None:
            descriptors = self.representation.build_descriptors(descriptors)
            if self.representation.rotation_invariant and "settle" not in self.settings:
                model = copy(model).set_params(settle=False)  # such images have no upright
        if isinstance(model, Fusion):
            return FusionIndex.open(descriptors, model, gallery, archive_id, rebuild, label_column)
        # The cache keeps one model for each id, so label columns must not share one.
        archive_id = archive_id and f"{archive_id} labelled by {label_column}"
        names = {"seed", *catalogue.KEYWORD_SETTINGS} & self.settings.keys()
        settings = Settings(**{name: self.settings[name] for name in names})
        return PaperIndex.open(descriptors, model, gallery, settings, archive_id)

    # Validating arguments

    @cached_property
    def _row_by_name(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.collection.table["image"].tolist())}

    def _find_rows(self, names: Names) -> list[int]:
        try:
            return [self._row_by_name[n] for n in ([names] if isinstance(names, str) else names)]
        except KeyError as name:
            raise InputError(f"{name} is not in the archive: use the image column.") from None

    def _resolve_keyword(self, keyword: Names) -> str:
        if not self.keywords:
            _require_labels(self.collection, 1, "search by keyword")
        return self.keyword_index.resolve_query(keyword)

    def _require_support(self, is_supported: bool, task: str) -> None:
        if not is_supported:
            ability = "example" if self.can_search_by_example else "keyword"
            raise InputError(
                f"{self.method} searches by {ability}, and cannot {task}: use method fusion."
            )

    def _require_classifier(self, task: str) -> None:
        self._require_support(self.can_search_by_keyword, task)
        for name, gallery in self._select_galleries().items():
            _require_labels(
                gallery, 2, task if len(self.label_columns) == 1 else f"{task} ({name})"
            )

    @property
    def _note(self) -> str:
        return f"{self.method} on {self.collection.provenance}"


def _format_method_name(method: str, descriptor: Any, model: Any) -> str:
    """Return a name such as "ko" or "ko with SVC". A descriptor alone names a variant of fusion."""
    stages = [type(stage).__name__ for stage in (descriptor, model) if stage is not None]
    if method == "fusion" and descriptor is not None and model is None:
        return stages[0]
    return f"{method} with {' and '.join(stages)}" if stages else method


def _require_labels(gallery: Collection, min_class_count: int, task: str) -> None:
    class_count = len(set(gallery.table["label"].tolist()) - {""})
    if class_count < min_class_count:
        raise InputError(
            f"To {task}, {gallery.name} needs labels for {min_class_count} or more classes, and "
            f"has {class_count}: give each class a subdirectory, add a labels.csv, or label some "
            "images in radseek bench."
        )


def _validate_top(top: int) -> None:
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be an integer of 1 or more, got {top!r}.")
