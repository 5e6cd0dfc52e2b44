name: radseek
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  - pip:
      - -r requirements.txt
      - .
