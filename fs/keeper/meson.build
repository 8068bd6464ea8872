keeper_sources += files(
  'keeper.c',
  'packs.c',
)
