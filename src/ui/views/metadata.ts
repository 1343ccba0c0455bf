// The columns that any resource can have.
import { type ObjectMeta, SITE_LABEL } from '../../api/resource.ts'
import type { Columns } from './table.ts'

/** Without the site, which has a column of its own wherever it means something. */
export function labelsIn({ labels = {} }: Pick<ObjectMeta, 'labels'>): string {
  return Object.entries(labels)
    .flatMap(([key, value]) => (key === SITE_LABEL ? [] : `${key}=${value}`))
    .join(',')
}

export const METADATA_COLUMNS: Columns<{ metadata: ObjectMeta }> = {
  CREATED: ({ metadata }) => metadata.creationTimestamp,
  LABELS: ({ metadata }) => labelsIn(metadata),
}
