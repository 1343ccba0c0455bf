import type { Machine, MachineConfig } from '../api/machine-schema.ts'
import { keyOf } from '../api/resource.ts'
import { OperatorError } from '../common/errors.ts'
import type { Source } from '../ignition/input.ts'
import { readConfigMapValue, readSecretValue } from '../store/secrets.ts'
import type { Store } from '../store/store.ts'

async function readConfig(store: Store, config: MachineConfig, index: number): Promise<Source> {
  const { name, inline, secretRef, configMapRef } = config
  if (inline !== undefined) return { name: name ?? `spec.os.configs[${index}]`, text: inline }
  const reference = secretRef ?? configMapRef
  if (!reference) throw new OperatorError('invalid-machine', `spec.os.configs[${index}] names no text`)
  const text = await (secretRef ? readSecretValue : readConfigMapValue)(store, reference)
  return { name: name ?? `${keyOf(reference)}[${reference.key}]`, text }
}

/** The operator's own configs for a machine, in order. */
export function readMachineConfigs(store: Store, machine: Machine): Promise<Source[]> {
  return Promise.all((machine.spec.os?.configs ?? []).map((config, index) => readConfig(store, config, index)))
}
