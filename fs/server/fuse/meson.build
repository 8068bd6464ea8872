server_sources += files(
  'confine.c',
  'control.c',
  'gifts.c',
  'keeper-rpc.c',
  'known.c',
  'notify.c',
  'operations.c',
  'server.c',
  'session.c',
  'slow.c',
)
