"""Time the bench, from a page's request to its reply, without a browser."""

import subprocess
import sys
import time
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

from harness import Usage, compute_median

from radseek.bench.protocol import handle_request
from radseek.bench.session import Session
from radseek.bench.workspace import Workspace


def measure_time_to_first_page(harness, directory):
    """Return the elapsed time from starting `radseek bench` until its page has been served."""
    options = "--data", directory, "--labels", harness.create_directory() / "labels.csv"
    command = [sys.executable, "-m", "radseek", "bench", "--no-browser", *options]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            line = next(line for line in process.stdout if b"http://" in line)
            build_opener(ProxyHandler({})).open(line.split()[-1].decode()).close()
            return Usage(time.perf_counter() - start_time)
        finally:
            process.terminate()


class BenchClient:
    """A window on `archive` in which only a tenth of the images have their labels."""

    def __init__(self, harness, archive):
        self.harness, collection = harness, archive.collection
        self.true_labels = dict(zip(collection.table["image"], collection.labels, strict=True))
        table = collection.table.copy()
        table.loc[table.index % 10 > 0, ["label", "label_source", "irma_code"]] = ""
        archive = archive.updated(replace(collection, table=table))
        self.session = Session(Workspace(archive, harness.create_directory() / "labels.csv"))
        self.send("refresh_view")

    def send(self, action, **arguments):
        reply = handle_request(self.session, {"action": action, **arguments})
        if "error" in reply:
            raise RuntimeError(f"{action} failed: {reply['error']}")

    def measure_request(self, action, **arguments):
        return self.harness.measure_call(self.send, action, **arguments)

    def list_visible_images(self):
        names = self.session.workspace.collection.table["image"]
        return names[list(self.session.step.visible_rows)].tolist()

    def iter_labelling_timings(self):
        """Give every image of some pages its true label. The last label loads the next page."""
        self.send("show_tab", tab="label")
        label_usages, page_usages = [], []
        for _ in range(self.harness.scale_count(10, minimum=2)):
            *usages, last_usage = (
                self.measure_request("label_images", images=[name], label=self.true_labels[name])
                for name in self.list_visible_images()
            )
            label_usages += usages
            page_usages.append(last_usage)
        yield "Bench: save a label", compute_median(label_usages)
        yield "Bench: refit after a page of labels, and show the next", compute_median(page_usages)
        yield "The slowest of those pages", max(page_usages)

    def iter_other_timings(self):
        image = self.list_visible_images()[0]
        yield "Bench: skip an image", self.measure_request("skip_image", image=image)
        yield "Bench: enlarge", self.measure_request("read_region", image=image, max_side=1024)
        label = max(self.session.workspace.count_labels())
        usage = self.measure_request("rename_label", old_label=label, new_label="renamed")
        yield "Bench: rename a label", usage
        yield "Bench: export the full list", self.measure_request("export_labels")
        self.send("search_by_example", image=image)
        yield (
            "Bench: filter a search",
            self.measure_request("set_filter", where={"site": ["north"]}),
        )
        usage = self.harness.measure_median(self._refine_search, range(4))
        yield "Bench: mark a result and refine", usage

    def _refine_search(self, _):
        self.send("set_relevance", image=self.list_visible_images()[0], is_relevant=False)
        self.send("refine_search")
