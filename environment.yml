# From the repository's root: micromamba create -f environment.yml (or conda env create)
name: ebmlib
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu>=2.9.1
  - torchvision>=0.24.1
  - cloudpickle>=3
  - filelock>=3.16
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - joblib>=1.4
  - jupyter-book>=1.0.4,<2
  - matplotlib-base>=3.9
  - numpy>=2
  - pandas>=2.2.2
  - papermill>=2.6
  - pillow>=10.1
  - platformdirs>=4
  - pooch>=1.8
  - psutil>=5.9
  - pyarrow>=16
  - pydantic>=2.9
  - pyyaml>=6
  - safetensors>=0.5
  - scikit-learn>=1.6
  - scipy>=1.13
  - seaborn>=0.13
  - timm>=1.0.22
  - tqdm>=4.66
  - pip
  - pip:
      - -e .
