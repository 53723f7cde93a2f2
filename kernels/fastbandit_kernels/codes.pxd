cdef object convert_arm(object value)
cpdef tuple as_arms(object values, str name)
cpdef refuse_item_features(object candidates)


cdef inline object as_arm(object value):
    """A plain int or str. True and 1.0 are refused, since a dict would take them for 1."""
    return value if type(value) is int or type(value) is str else convert_arm(value)
