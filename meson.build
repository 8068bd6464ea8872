project('carrelfs', 'c',
  version: run_command('sed', '-n', '''1s/.*(\(.*\)).*/\1/p''', files('debian/changelog'),
    check: true).stdout().strip(),
  license: 'Apache-2.0',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DFUSE_USE_VERSION=314',
  # The plain SHA-256 calls: the EVP ones load a provider, which costs every view time and memory.
  '-DOPENSSL_API_COMPAT=10101',
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wundef',
    '-Wpointer-arith', '-Wwrite-strings', '-Wvla', '-Wimplicit-fallthrough',
    '-Wno-format-nonliteral', '-Wno-missing-field-initializers', '-fstack-protector-strong'),
  language: 'c')

build_info = configuration_data()
build_info.set_quoted('CFS_VERSION', meson.project_version())
build_info.set_quoted('CFS_DATADIR', get_option('prefix') / get_option('datadir') / 'carrelfs')
build_info.set_quoted('CFS_DATADIR_FROM_BINDIR', run_command('realpath', '-ms',
  '--relative-to', get_option('prefix') / get_option('bindir'),
  get_option('prefix') / get_option('datadir') / 'carrelfs', check: true).stdout().strip())
# A program goes here if carrelfs starts it and people do not. cfs_libexec_path() finds it.
libexec_dir = get_option('prefix') / get_option('libexecdir') / 'carrelfs'
build_info.set_quoted('CFS_LIBEXECDIR', libexec_dir)
build_info.set_quoted('CFS_LIBEXECDIR_FROM_BINDIR', run_command('realpath', '-ms',
  '--relative-to', get_option('prefix') / get_option('bindir'), libexec_dir,
  check: true).stdout().strip())
foreach kind, source : {'npm': 'npm', 'conda': 'conda or micromamba',
    'deb': 'python-apt-common and debootstrap', 'apk': 'alpine-chroot-install'}
  registries = run_command('conf/client-default', kind, check: true).stdout().strip()
  build_info.set_quoted('CFS_DEFAULT_' + kind.to_upper(), registries)
  if registries == '' and kind in get_option('required_registries')
    error(f'the public @kind@ registry is not known: install @source@ (docs/getting-started.md)')
  elif registries == ''
    warning(f'without @source@, the config must name the @kind@ registry: see docs/configuration.md')
  endif
endforeach
configure_file(output: 'build-info.h', configuration: build_info)

# Programs in the build folder find their data and each other as installed ones do, so none holds
# the checkout's path.
build_share = meson.project_build_root() / 'share'
build_libexec = meson.project_build_root() / 'libexec'
run_command('mkdir', '-p', build_share, build_libexec, check: true)
run_command('ln', '-sfn', '../fs', build_libexec / 'carrelfs', check: true)
run_command('ln', '-sfn', meson.project_source_root() / 'conf', build_share / 'carrelfs', check: true)

includes = include_directories('.', 'include', 'fs')
curl = dependency('libcurl')
libraries = [
  dependency('fuse3', version: '>= 3.14'),
  dependency('expat'),
  dependency('jansson'),
  dependency('libcrypto'),
  dependency('libmnl'),
  dependency('libpcre2-8'),
  dependency('libseccomp'),
  dependency('libsodium'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('sqlite3'),
  dependency('threads'),
  dependency('yaml-0.1'),
  dependency('zlib'),
  cc.find_library('m'),
  curl.partial_dependency(compile_args: true),
]
cc.has_header('uthash.h', required: true)

subdir('fs')
subdir('conf')
subdir('docs')
if get_option('tests')
  subdir('test')
endif
