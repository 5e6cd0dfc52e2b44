// The panel that shows how far a slow request has got. It stays until the request is answered.

function formatDuration(seconds) {
  if (seconds < 55) return `${5 * Math.max(1, Math.ceil(seconds / 5))} seconds`;
  if (seconds < 90) return "1 minute";
  return seconds < 7200 ? `${Math.round(seconds / 60)} minutes` : `${(seconds / 3600).toFixed(1)} hours`;
}

function setUpProgressPanel(bench) {
  const { progressPanel, stepText, stepProgress, stepEstimate } = bench.parts;

  // `progress` has the fields of `Progress` in progress.py. It is null between two loops.
  bench.showProgress = (progress) => {
    if (!progress) {
      stepText.textContent = "Preparing the next step";
      stepEstimate.textContent = "";
      stepProgress.removeAttribute("value");
      return;
    }
    const { description, completed_count, total_count, remaining_seconds } = progress;
    const [completed, total] = [completed_count, total_count].map((count) => count.toLocaleString("en"));
    stepText.textContent = `${description}: ${completed} of ${total} images`;
    stepEstimate.textContent = `About ${formatDuration(remaining_seconds)} left in this step`;
    stepProgress.value = completed_count / total_count;
    progressPanel.hidden = false;
  };
  bench.hideProgress = () => (progressPanel.hidden = true);
  return {};
}
