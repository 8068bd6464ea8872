operator_sources += files(
  'check-base.c',
  'check-view.c',
  'content.c',
  'expire.c',
  'fsck.c',
  'gc.c',
  'ledger.c',
  'mend.c',
  'merge.c',
  'repair.c',
  'report.c',
  'table.c',
)
