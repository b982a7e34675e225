$Sample = ConvertTo-Document @{ wipe = 'C:\var\lib\cni', 'C:\opt\cni\bin'; locked = @('C:\opt\cni\bin') }

It 'sets a folder aside, and puts it back even if removal is repeated' {
    New-TakenHost
    Write-File 'C:\var\lib\cni\theirs' ''
    Initialize-Folder $Sample
    Write-File 'C:\var\lib\cni\ours' ''
    Initialize-Folder $Sample
    Assert-Exist 'C:\var\lib\cni\ours', 'C:\opt\cni\bin' -Absent 'C:\var\lib\cni\theirs'
    Restore-Folder $Sample.wipe
    Restore-Folder $Sample.wipe
    Assert-Exist 'C:\var\lib\cni\theirs' -Absent 'C:\var\lib\cni\ours', 'C:\var\lib\cni.before-winpool', 'C:\opt'
}

It 'fails the join if the other name is taken too' {
    New-TakenHost
    foreach ($folder in 'C:\var\lib\cni', 'C:\var\lib\cni.before-winpool') { New-Folder $folder }
    Assert-Error { Initialize-Folder $Sample } '*is taken too*' JoinFailed
}

It 'refuses to lock a folder below a link' {
    New-TakenHost
    $null = [IO.Directory]::CreateSymbolicLink((Get-NativePath 'C:\opt'), (Get-NativePath 'C:\Windows'))
    Assert-Error { Initialize-Folder $Sample } 'C:\opt is a link*' JoinFailed
}

It 'counts no folder of Windows as a parent' {
    Assert-Equal @('C:\ProgramData\a', 'C:\ProgramData\a\b') @(Get-Ancestor 'C:\ProgramData\a\b\c')
}
