# Open MPI, for its mpirun. Levin links no MPI.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openmpi=5.0.11
