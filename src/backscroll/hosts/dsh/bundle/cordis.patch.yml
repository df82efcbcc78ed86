- insert:
    - id: backscroll
      name: dsh-backscroll
