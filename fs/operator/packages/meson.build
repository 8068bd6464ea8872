operator_sources += files(
  'catalogue.c',
  'database.c',
  'inventory-base.c',
  'inventory.c',
  'pnpm.c',
  'principal.c',
  'sbom.c',
  'survey.c',
  'update.c',
  'uses.c',
)
