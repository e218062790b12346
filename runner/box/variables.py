"""The variables that name a job's folders."""

INPUT_VARIABLE = "BRANCHRUN_INPUT"
OUTPUT_VARIABLES = ("BRANCHRUN_OUTPUT", "CHAD_RESULT_WORKDIR")  # Kinds of another orchestrator use the second.
FOLDER_VARIABLES = (INPUT_VARIABLE, *OUTPUT_VARIABLES)
