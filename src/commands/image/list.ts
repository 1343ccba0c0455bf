import { ImageCache } from '../../images/cache.ts'
import { listImages } from '../../images/inventory.ts'
import { openStore } from '../../store/open.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { cacheDirOf, cacheFlags, stateDirOf, stateFlags } from '../../ui/flags.ts'
import { formatImageTable } from '../../ui/image-table.ts'

export default class ImageList extends BaseCommand {
  static override summary = 'Show the images in the cache, and who uses them'
  static override description = 'A dir: image is served in place, and so is not listed.'
  static override examples = ['<%= config.bin %> image list', '<%= config.bin %> image list --json']
  static override flags = { ...cacheFlags, ...stateFlags }

  async run(): Promise<void> {
    const { flags } = await this.parse(ImageList)
    await using store = await openStore({ stateDir: stateDirOf(flags) })
    await using cache = new ImageCache(cacheDirOf(flags))
    const images = await listImages(cache, await store.list('Machine'))
    if (images.length === 0) this.note('The cache holds no images; "metalman image pull" fetches one.')
    this.result(flags, images, () => formatImageTable(images))
  }
}
