ecosystem_sources += files(
  'claims.c',
  'inventory-base.c',
  'inventory.c',
)
