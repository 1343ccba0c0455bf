export { InputError, OperatorError, TimeoutError } from './common/errors.ts'
export type { Lease, Machine } from './api/machine-schema.ts'
export type { Change, Store, WatchEvent, WatchListener } from './store/store.ts'
