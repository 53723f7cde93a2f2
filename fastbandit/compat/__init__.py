"""Our policies behind the interfaces of other libraries: MABWiser, river and coba."""
