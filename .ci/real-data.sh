# shellcheck shell=bash
# Captures of real servers, real skills and labelled queries are other people's work, and are kept beside the repository.
if [ -d ../shared/data/catalogs ]; then
  SKILLWAY_CATALOGS=$(realpath ../shared/data/catalogs)
  SKILLWAY_REAL_SKILLS=$(realpath ../shared/data/skills)
  SKILLWAY_RETRIEVAL=$(realpath ../shared/data/retrieval)
  export SKILLWAY_CATALOGS SKILLWAY_REAL_SKILLS SKILLWAY_RETRIEVAL
fi
