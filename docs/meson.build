md2man = find_program('go-md2man', required: false)
if md2man.found()
  foreach page, section : {'carrelfs': '1', 'carrelfs-runtime': '8', 'mount.fuse.carrelfs': '8'}
    name = page + '.' + section
    custom_target(name, input: 'man' / name + '.md', output: name,
      command: [md2man, '-in', '@INPUT@', '-out', '@OUTPUT@'],
      install: true, install_dir: get_option('mandir') / 'man' + section)
  endforeach
else
  warning('go-md2man is missing, so the man pages will not be installed')
endif
