"""Link recordings and folders of masks."""
