import { gunzipSync } from 'node:zlib'
import { yamlDocuments } from '../../../../src/common/yaml-documents.ts'
import { translateButane } from '../../../../src/ignition/butane/translate.ts'
import { decodeDataUrl } from '../../../../src/ignition/spec/data-url.ts'

/** Translates `body`, which starts on line 3, under a header such as `fcos 1.5.0`. */
export function translate(dialect, body = '', filesDir) {
  const [variant, version = ''] = dialect.split(' ')
  const [document] = yamlDocuments(`variant: ${variant}\nversion: ${version}\n${body}`, 'a.bu', (fault) => {
    throw new Error(fault)
  })
  const diagnostics = []
  const input = translateButane(document, { name: 'a.bu', filesDir }, (it) => diagnostics.push(it))
  const lines = (severity) =>
    diagnostics.filter((it) => it.severity === severity).map((it) => `${it.path}: ${it.message}`)
  return { ...input, diagnostics, errors: lines('error'), warnings: lines('warning') }
}

export function pathsOf(lines) {
  return lines.map((line) => line.split(':')[0])
}

export function contentsOf({ source, compression }) {
  const bytes = decodeDataUrl(source)
  return compression === 'gzip' ? gunzipSync(bytes) : bytes
}
