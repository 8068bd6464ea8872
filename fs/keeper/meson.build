keeper_sources += files('keeper.c', 'lister.c', 'packs.c', 'worker.c', )
