#!/bin/bash
# A search on 4 machines with 4 GPUs each:  sbatch search.slurm SEARCH.toml OUT.jsonl --top 1000
#
# Submit it several times for a search that outlasts the time limit. The jobs run one after
# another, each resumes from OUT.jsonl, and one that finds the search finished ends at once.
#SBATCH --job-name=modulon
#SBATCH --dependency=singleton
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Load the site's MPI here, and activate an environment that has modulon[cuda13,mpi].

search=$1 output=$2
shift 2
# Without --kill-on-bad-exit, the others would wait for a rank that the system has killed.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    modulon search "$search" -o "$output" "$@"
