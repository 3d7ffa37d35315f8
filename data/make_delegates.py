"""Write lab 6's .tflite files into `delegates/` beside this script. It needs the litert extra."""

from pathlib import Path

from labkit.labs.lab06_delegates.models import shipped

from labkit import files

if __name__ == "__main__":
    folder = Path(__file__).parent / "delegates"
    files.make_folder(folder)
    for name, content in shipped().items():
        files.write(folder / f"{name}.tflite", content)
