import { createHash } from 'node:crypto'
import { gzipSync } from 'node:zlib'
import { SPEC_VERSIONS } from '../../../../src/ignition/config.ts'
import { dataUrl } from '../../../../src/ignition/spec/data-url.ts'
import { validateConfig } from '../../../../src/ignition/spec/validate.ts'
import { collect, files, input } from './support.ts'

const validate = (body, version) => collect((diagnose) => validateConfig(input('a', body, version), diagnose)).reports
const contents = (resource) => files({ path: '/a', contents: resource })
const source = (url) => contents({ source: url })
const links = (...entries) => ({ storage: { links: entries } })
const partitions = (...entries) => ({ storage: { disks: [{ device: '/dev/a', partitions: entries }] } })
const filesystem = (fields) => ({ storage: { filesystems: [{ device: '/dev/a', ...fields }] } })
const raid = (fields) => ({ storage: { raid: [{ name: 'a', level: 'raid1', devices: ['/dev/a'], ...fields }] } })
const luks = (fields) => ({ storage: { luks: [{ name: 'a', device: '/dev/a', ...fields }] } })
const tang = (fields) => luks({ clevis: { tang: [{ url: 'http://t', thumbprint: 't', ...fields }] } })
const units = (...entries) => ({ systemd: { units: entries } })
const unit = (text) => units({ name: 'a.service', contents: text })
const storage = (...bodies) => ({ storage: Object.assign({}, ...bodies.map((body) => body.storage)) })
const hashed = (hash, url = 'https://a/b') => contents({ source: url, verification: { hash } })
const sha512 = (text) => `sha512-${createHash('sha512').update(text).digest('hex')}`
const extent = (number, startMiB, sizeMiB) => ({ number, startMiB, sizeMiB })

test.each([
  ['path: a path is required', files({ path: '' })],
  ['path: the path "a" must be absolute', files({ path: 'a' })],
  ['simplest form; write "/b"', files({ path: '/a/../b/' })],
  [
    'links.0: the path "/a" is a duplicate of storage.files.0',
    storage(files({ path: '/a' }), links({ path: '/a', target: 'b' })),
  ],
  [
    'runs through the link "/a"',
    storage(files({ path: '/a/b/c' }, { path: '/ab' }), links({ path: '/a', target: 'b' })),
  ],
  [
    'cannot point at the directory',
    { storage: { directories: [{ path: '/d' }], links: [{ path: '/a', target: '/d/', hard: true }] } },
  ],
  ['target: a link needs', links({ path: '/a' })],
  ['mode: mode 4096 is out of range', files({ path: '/a', mode: 4096 })],
  ['overwrite: overwrite needs contents', files({ path: '/a', overwrite: true })],
  ['user: give the user an id or a name', files({ path: '/a', user: { id: 0, name: 'root' } })],
  ['scheme "ftp" is not supported', source('ftp://a/b')],
  ['append.0.source: the source has no URL scheme', files({ path: '/a', append: [{ source: '/b' }] })],
  ['not a valid URL', source('http://a b/')],
  ['not a valid URL', source('http://a:port/')],
  ['not a valid URL', source('http://a/100%')],
  ['not a valid URL', source('http://a/b\n')],
  ['versionId is empty', source('s3://a/b?versionId=')],
  ['must name an S3 object', source('arn:aws:s3:::bucket')],
  ['must name an S3 object', source('arn:aws:iam:::a/b')],
  ['must be percent-encoded', source('data:,a b')],
  ['compression "xz"', contents({ source: 'http://a', compression: 'xz' })],
  ['compression is gzip, but the data is not', contents({ source: 'data:,a', compression: 'gzip' })],
  ['the data is not', contents({ source: dataUrl(gzipSync('a').subarray(0, -2)), compression: 'gzip' })],
  ['has 128 hex digits, and this one has 2', hashed('sha512-00', 'data:,a')],
  ['a hash is "sha512-"', hashed('md5-00')],
  ['does not match the contents', hashed(sha512('b'), 'data:,a')],
  ['a hash needs a source', contents({ verification: { hash: sha512('') } })],
  ['need an http or https source', contents({ source: 'tftp://a', httpHeaders: [{ name: 'A', value: 'b' }] })],
  ['header needs a name', contents({ source: 'http://a', httpHeaders: [{ name: '' }] })],
  ['the value is empty', contents({ source: 'http://a', httpHeaders: [{ name: 'A', value: '' }] })],
  ['a config to merge needs a source', { ignition: { config: { merge: [{}] } } }],
  ['authority needs a source', { ignition: { security: { tls: { certificateAuthorities: [{}] } } } }],
  ['a proxy needs', { ignition: { proxy: { httpProxy: 'socks5://a' } } }],
  ['shouldNotExist.0: this entry is a duplicate', { kernelArguments: { shouldExist: ['a'], shouldNotExist: ['a'] } }],
  ['Keys.1: this entry is a duplicate', { passwd: { users: [{ name: 'a', sshAuthorizedKeys: ['k', 'k'] }] } }],
  ['needs a number or a label', partitions({})],
  ['partitions.1: this entry is a duplicate', partitions({ number: 1 }, { number: 1 })],
  ['have the label "a"', partitions({ number: 1, label: 'a' }, { label: 'a' })],
  ['partitions.0: the partition starts at 10 MiB', partitions(extent(1, 10, 0), extent(2, 1, 10))],
  ['should not exist takes a number', partitions({ number: 1, shouldExist: false, sizeMiB: 0 })],
  ['every partition needs a number', partitions({ number: 1, shouldExist: false }, { label: 'a' })],
  ['38 bytes long', partitions({ label: 'é'.repeat(19) })],
  ['cannot hold a colon', partitions({ label: 'a:b' })],
  ['typeGuid: a GUID', partitions({ number: 1, typeGuid: '8300' })],
  ['unknown format "zfs"', filesystem({ format: 'zfs' })],
  ['a format is required', filesystem({ path: '/var' })],
  ['at most 12 fit', filesystem({ format: 'xfs', label: 'x'.repeat(13) })],
  ['unknown RAID level', raid({ level: 'raid7' })],
  ['cannot have spares', raid({ level: 'stripe', spares: 1 })],
  ['needs devices', raid({ devices: [] })],
  ['devices.0: the path "sda"', raid({ devices: ['sda'] })],
  ['cannot hold a slash', luks({ name: 'a/b' })],
  ['a device is required', luks({ device: '' })],
  ['at most 47 fit', luks({ label: 'x'.repeat(48) })],
  ['cannot be combined with tang', luks({ clevis: { tpm2: true, custom: { pin: 'sss', config: '{}' } } })],
  ['needs a pin', luks({ clevis: { custom: { config: '{}' } } })],
  ['needs a config', luks({ clevis: { custom: { pin: 'sss' } } })],
  ['combined with clevis', luks({ cex: { enabled: true }, clevis: { tpm2: true } })],
  ['combined with a key file', luks({ cex: { enabled: true }, keyFile: { source: 'data:,k' } })],
  ['url: a Tang server', tang({ url: 'tang.example' })],
  ['needs a thumbprint', tang({ thumbprint: '' })],
  ['must be JSON', tang({ advertisement: '{' })],
  ['needs a systemd suffix', units({ name: 'a' })],
  ['must end in .conf', units({ name: 'a.service', dropins: [{ name: 'b' }] })],
  ['line 2 is neither a section', unit('[Unit]\nsecret\nA=b')],
  ['line 1 opens a section name', unit('[Unit\nA=b')],
  ['line 1 has text after', unit('[Unit] # note\n')],
  ['ends in CRLF', unit('[Unit]\r\nA=b \\\r\n c\r\n')],
  ['line 2 is longer than 2047 bytes', unit(`[Unit]\nA=${'x'.repeat(2046)}\n`)],
  ['also written by the systemd unit', { ...unit('[Unit]'), ...files({ path: '/etc/systemd/system/a.service' }) }],
])('the only fault is the error: %s', (message, body) => {
  const reports = validate(body)
  expect(reports).toEqual([expect.stringContaining(message)])
  expect(reports[0]).toMatch(/^error /)
})

test.each([
  ['mode 644 is 01204 in octal', files({ path: '/a', mode: 644 }), '3.5.0'],
  ['a link needs a target', links({ path: '/a' }), '3.2.0'],
  ["shares its target's user", links({ path: '/a', target: '/b', hard: true, user: { id: 0 } }), '3.6.0'],
  ['not in hex', hashed(`sha256-${'z'.repeat(64)}`), '3.6.0'],
  ['over plain HTTP', { ignition: { proxy: { httpsProxy: 'http://a' } } }, '3.6.0'],
  ['overwrites the partitions', storage(partitions({ number: 1 }), filesystem({})), '3.6.0'],
  ['also destroys', storage({ storage: { disks: [{ device: '/dev/a', wipeTable: true }] } }, filesystem({})), '3.6.0'],
  ['it has no [Install]', units({ name: 'a.service', enabled: true, contents: '[Install]\n' }), '3.6.0'],
  [
    'its template has no',
    units({ name: 'a@.service', contents: '[Unit]' }, { name: 'a@b.service', enabled: true }),
    '3.6.0',
  ],
  ['without a name', { passwd: { users: [{ name: '' }] } }, '3.6.0'],
])('the only fault is the warning: %s', (message, body, version) => {
  const reports = validate(body, version)
  expect(reports).toEqual([expect.stringContaining(message)])
  expect(reports[0]).toMatch(/^warning /)
})

test.each([
  ['an IPv6 host with a user and a port', source('HTTPS://me:p%40ss@[fd00::1]:8443/a b?c=%')],
  ['partitions that touch, or float', partitions(extent(1, 1, 10), extent(2, 11, 0), extent(3, 0, 50))],
  ['a long line that continues a comment', unit(`# a \\\n${'x'.repeat(5000)}\n`)],
  ['repeated options', filesystem({ format: 'xfs', options: ['-m', '-m'] })],
  [
    'a hash of the unpacked data',
    contents({ source: dataUrl(gzipSync('a')), compression: 'gzip', verification: { hash: sha512('a') } }),
  ],
  ['continued lines and comments', unit('text first\n[Unit]\n# a \\\nb\nA=b \\\n c\n; d')],
  ['a long line that Ignition does not notice', unit(`[Unit]\n${'A=b\n'.repeat(600)}B=${'x'.repeat(2100)}\n`)],
  [
    'a file where a unit without contents would be',
    { ...unit(''), ...files({ path: '/etc/systemd/system/a.service' }) },
  ],
])('%s passes', (_, body) => expect(validate(body)).toEqual([]))

test.each([
  ['3.1.0', hashed(`sha256-${'0'.repeat(64)}`)],
  ['3.2.0', source('gs://a/b')],
  ['3.3.0', filesystem({ format: 'none' })],
  ['3.4.0', source('arn:aws:s3:us-west-1:1:accesspoint/a/object/b')],
  ['3.6.0', luks({ clevis: { custom: { pin: 'trustee', config: '{}' } } })],
])('a value new in %s is refused by every older spec and no other', (first, body) => {
  for (const version of SPEC_VERSIONS) {
    expect(validate(body, version)).toEqual(version < first ? [expect.stringContaining(`spec ${first} or later`)] : [])
  }
})

test('messages quote no contents, URL, header or hash', () => {
  const resource = { source: 'data:,SECRET SECRET', verification: { hash: 'SECRET-SECRET' } }
  const reports = validate({
    ignition: { config: { merge: [resource, resource] }, proxy: { httpProxy: 'http://me:SECRET@a b' } },
    ...unit('[Unit] SECRET\n'),
    ...source('https://me:SECRET@a:b/'),
  })
  expect(reports).toHaveLength(8)
  expect(reports.join()).not.toMatch(/secret/i)
})
