"""Running a rule's C++ header and its correctionlib file."""

import subprocess

import correctionlib
import correctionlib.schemav2
import numpy as np

MAIN = """
#include <cstdio>
#include <vector>
#include "rule.h"
int main() {
  for (const char* name : cuts::columns) std::fprintf(stderr, "%s|", name);
  std::vector<double> row(cuts::n_columns);
  while (std::fread(row.data(), sizeof(double), row.size(), stdin) == row.size()) {
    std::printf("%d\\n", cuts::bin(row));
  }
}
"""


def compiled_labels(rule, scores, folder, inputs="scores"):
    rule.to_cpp(folder / "rule.h", name="cuts", inputs=inputs)
    (folder / "main.cpp").write_text(MAIN)
    flags = [
        "-std=c++11",
        "-O2",
        "-march=native",
        "-ffp-contract=fast",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
    ]
    subprocess.run(["g++", *flags, "main.cpp", "-o", "main"], cwd=folder, check=True)
    run = subprocess.run(folder / "main", input=scores.tobytes(), capture_output=True, check=True)
    return np.array(run.stdout.split(), dtype=int), run.stderr.decode()


def correction_labels(rule, scores, inputs="scores"):
    text = rule.to_correctionlib(name="cuts", inputs=inputs)
    correctionlib.schemav2.CorrectionSet.model_validate_json(text)
    return correctionlib.CorrectionSet.from_string(text)["cuts"].evaluate(*scores.T)
