"""`radseek reproduce`: the papermill runner, the results directory and report.html."""
