omforge_sources(omforge_converter
  baseline.cpp batch.cpp fingerprint.cpp job.cpp local_executor.cpp sealing.cpp slurm_client.cpp slurm_executor.cpp summaries.cpp
  worker.cpp)
