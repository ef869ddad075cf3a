description: Convert Databases between v1, which has sizeGi, and v2, which has a storage size and class
triggers:
  - convert: databases.example.com
