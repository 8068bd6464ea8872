# The same with root's variables, as an entry point that drops its privilege does it.
# image: full
su agent -c 'npm install ms@2'
test -s node_modules/ms/package.json
