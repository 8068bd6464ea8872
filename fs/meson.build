# In the order of the layers.
core_sources = files(
  'util/bytes.c', 'util/config.c', 'util/digest.c', 'util/digest-lanes.c', 'util/error.c',
  'util/files.c', 'util/json.c', 'util/memory.c', 'util/text.c',

  'attest/dsse.c', 'attest/encoding.c', 'attest/key.c', 'attest/provenance.c',
  'attest/statement.c', 'attest/verify.c',

  'store/bases.c', 'store/blobs.c', 'store/builder.c', 'store/directory.c', 'store/draft.c',
  'store/folder.c', 'store/import.c', 'store/keys.c', 'store/manifest.c', 'store/measure.c',
  'store/names.c', 'store/object.c', 'store/pace.c', 'store/pack.c', 'store/packer.c',
  'store/reader.c', 'store/refs.c', 'store/revoked.c', 'store/stream.c', 'store/tree.c',
  'store/usage.c', 'store/walk.c',

  'audit/anchor.c', 'audit/append.c', 'audit/commit.c', 'audit/folder.c', 'audit/format.c',
  'audit/open.c', 'audit/operator.c', 'audit/read.c', 'audit/seen.c',

  'view/apply.c', 'view/attrs.c', 'view/check.c', 'view/find.c', 'view/fold.c', 'view/folder.c',
  'view/garbage.c', 'view/holes.c', 'view/index.c', 'view/io.c', 'view/journal.c', 'view/list.c',
  'view/names.c', 'view/nodes.c', 'view/open.c', 'view/quota.c', 'view/read.c', 'view/rebase.c',
  'view/records.c', 'view/refresh.c', 'view/rename.c', 'view/seal.c', 'view/status.c',
  'view/tend.c', 'view/views.c', 'view/walk.c', 'view/witness.c', 'view/work.c', 'view/write.c',
  'view/xattr.c',

  'fuse/confine.c', 'fuse/control.c', 'fuse/known.c', 'fuse/link.c', 'fuse/notify.c',
  'fuse/operations.c', 'fuse/server.c', 'fuse/session.c',

  'keeper/control.c', 'keeper/dedup.c', 'keeper/keeper.c', 'keeper/mount.c', 'keeper/packs.c',
  'keeper/point.c', 'keeper/record.c', 'keeper/unmount.c',

  'profile/base-packages.c', 'profile/cacache.c', 'profile/inherit.c', 'profile/packages.c',
  'profile/parse.c', 'profile/pattern.c', 'profile/profiles.c', 'profile/purl.c',

  'sandbox/bwrap.c', 'sandbox/filter.c', 'sandbox/guard.c', 'sandbox/launch.c',
  'sandbox/operator.c', 'sandbox/plan.c', 'sandbox/relay.c', 'sandbox/sandbox.c',

  'stats/prometheus.c', 'stats/stats.c',

  'trace/check.c', 'trace/dot.c', 'trace/facts.c', 'trace/graph.c', 'trace/history.c',
  'trace/publish.c', 'trace/ranges.c', 'trace/report.c', 'trace/review.c', 'trace/revoke.c',
  'trace/rules.c', 'trace/text.c', 'trace/trace.c',

  'suggest/allow.c', 'suggest/bound.c', 'suggest/census.c', 'suggest/suggest.c',

  'warm/by-name.c', 'warm/collect.c', 'warm/operator.c', 'warm/overtaken.c', 'warm/project.c',
  'warm/secrets.c', 'warm/session.c', 'warm/sources.c', 'warm/warm.c',

  'upkeep/check-base.c', 'upkeep/check-view.c', 'upkeep/content.c', 'upkeep/expire.c',
  'upkeep/fsck.c', 'upkeep/gc.c', 'upkeep/ledger.c', 'upkeep/mend.c', 'upkeep/merge.c',
  'upkeep/repair.c', 'upkeep/report.c', 'upkeep/table.c',

  'remote/artifact.c', 'remote/challenge.c', 'remote/check.c', 'remote/http.c', 'remote/jobs.c',
  'remote/layer.c', 'remote/libcurl.c', 'remote/login-files.c', 'remote/login.c', 'remote/patch.c',
  'remote/pull.c', 'remote/push.c', 'remote/records.c', 'remote/reference.c', 'remote/registry.c',
  'remote/revocations.c', 'remote/rollback.c', 'remote/session.c', 'remote/unpacker.c',

  'drill/code.c', 'drill/drill.c', 'drill/image.c', 'drill/probe.c', 'drill/probes-cold.c',
  'drill/probes-held.c', 'drill/probes-host.c', 'drill/probes-inode.c', 'drill/probes-keeper.c',
  'drill/probes-space.c', 'drill/probes-tree.c', 'drill/report.c', 'drill/rig-views.c',
  'drill/rig.c', 'drill/transmit.c',

  'doctor/findings.c', 'doctor/host.c', 'doctor/project.c',
)

cli_sources = files(
  'cli/base-diff.c', 'cli/base-import.c', 'cli/base-list.c', 'cli/base-pull.c', 'cli/base-push.c',
  'cli/base-rm.c', 'cli/base-suggest.c', 'cli/base-use.c', 'cli/commands.c', 'cli/context.c',
  'cli/doctor.c', 'cli/drill.c', 'cli/env.c', 'cli/fsck.c', 'cli/gc.c', 'cli/help.c',
  'cli/inspect.c', 'cli/key.c', 'cli/main.c', 'cli/mount-helper.c', 'cli/mount.c', 'cli/options.c',
  'cli/output.c', 'cli/promote.c', 'cli/revoke.c', 'cli/run.c', 'cli/stats.c', 'cli/trace.c',
  'cli/transfer.c', 'cli/verify.c', 'cli/view.c', 'cli/warm.c',
)

core_library = static_library('carrelfs', core_sources,
  include_directories: includes, dependencies: libraries)
core = declare_dependency(link_with: core_library,
  include_directories: includes, dependencies: libraries)

carrelfs = executable('carrelfs', cli_sources, dependencies: core, install: true)
